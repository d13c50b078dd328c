"""Collection and storage of transitions: rollouts and replay buffers."""
