"""The two ways into the loop: the driver starts the agent, and the gate is called by the agent's host."""
