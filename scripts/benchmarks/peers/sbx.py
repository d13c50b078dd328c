"""SBX: Stable-Baselines3's interface, with JAX for the networks."""

from scripts.benchmarks.peers import Config, TrainFunction, limit_cpu_affinity


def build_trainer(config: Config, threads: int) -> TrainFunction:
    limit_cpu_affinity(threads)
    import flax.linen
    import sbx

    from scripts.benchmarks.peers.sb3 import build_model_trainer

    return build_model_trainer(
        sbx, getattr(flax.linen, config.get("network.activation", ""), None), config
    )
