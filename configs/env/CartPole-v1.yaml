# An env id needs no config file. Add one to name a combination of id, kwargs and wrappers.
id: CartPole-v1
