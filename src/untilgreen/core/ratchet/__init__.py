"""The ratchet: --minimize and --maximize keep a round only if it makes a number really better.

A ratchet is an ordinary run whose contract has the metric stage.

1. At the start the check must be green. The number is measured a few times, which shows whether it is noisy.
2. After each round the judge runs the check, the guards, the metric stage and the review. The metric stage compares
   the round's tree with the best tree. If every stage passes, the round is kept and its tree is the best. Otherwise the
   round is saved as a patch and taken back.
3. When the target is reached or the rounds are over, the judge finishes the best tree's verdict with the hold-outs.
   That verdict decides the outcome.

    events.py, state.py          What is recorded, and what follows from it
    rules.py                     When a ratchet is over, and how its gain is put into words
    figures.py, noise.py         Reading a number from a command's output; telling a gain from noise
    judge/stages/metric.py       Running the measuring command, and the two stages that use it
    engine/methods/ratchet.py    Recording the measurements; taking_back.py takes a round back
"""
