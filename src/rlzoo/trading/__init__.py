"""Single-asset trading on a price history: the env, price loading and the backtest."""
