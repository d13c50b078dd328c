"""Settings that the tests of the classical methods share."""

GAMMA, LR = 0.9, 0.1
CONSTANT_SETTINGS = {"gamma": GAMMA, "lr": LR, "lr_schedule": "constant", "initial_value": 0.0}
CONSTANT_SETTINGS |= {"epsilon_start": 0.3, "epsilon_end": 0.3}
RANDOM_WALK = {"env": "rlzoo/RandomWalk-v0", "env__kwargs": {"states": 5}}
