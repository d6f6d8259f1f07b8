"""Run the user's check, and work out what its tests did."""
