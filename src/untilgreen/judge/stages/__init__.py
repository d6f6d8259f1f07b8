"""The stages of a judgement. judge.judge runs them in order."""
