"""Simulates cash and a position in one asset, from the close of one bar to the next."""

import math

from rlzoo.trading.bars import Bars

RUIN_FRACTION = 1e-6  # of the equity that remains after ruin, so that the log return is finite
MIN_TRADE_FRACTION = 1e-12  # of the equity; a smaller order is rounding error


class Account:
    """An account that opens with equity 1, all in cash, at the close of bar `bar_index`.

    `cost_rate` is charged on the value traded, and the annual `borrow_rate` on borrowed cash and
    short positions. `traded_value`, `trading_cost` and `interest` refer to the latest bar.
    """

    def __init__(self, bars: Bars, bar_index: int, cost_rate: float, borrow_rate: float) -> None:
        self._bars, self._cost_rate, self._borrow_rate = bars, cost_rate, borrow_rate
        self.bar_index = bar_index
        self.equity = self._cash = 1.0
        self.exposure = self._units = self.traded_value = self.trading_cost = self.interest = 0.0
        self.ruined = False

    def advance_bar(self, target_exposure: float) -> float:
        """Rebalance to `target_exposure` in the next bar, and return the log return on equity."""
        bars, previous_equity, units = self._bars, self.equity, self._units
        borrowed = max(-self._cash, 0.0) + max(-units, 0.0) * bars.closes.item(self.bar_index)
        self.interest = borrowed * self._borrow_rate * bars.year_fractions.item(self.bar_index)
        self.bar_index += 1
        price, cash = bars.fill_prices.item(self.bar_index), self._cash - self.interest
        fill_equity = cash + units * price

        # Solve units * price + trade = target_exposure * (fill_equity - |trade| * cost_rate).
        order = target_exposure * fill_equity - units * price
        order = order if fill_equity > 0 and abs(order) > MIN_TRADE_FRACTION * fill_equity else 0.0
        self.traded_value = order / (1 + target_exposure * math.copysign(self._cost_rate, order))
        self.trading_cost = abs(self.traded_value) * self._cost_rate
        self._cash = cash - self.traded_value - self.trading_cost
        self._units = units + self.traded_value / price

        position_value = self._units * bars.closes.item(self.bar_index)
        self.equity = self._cash + position_value
        if min(self.equity, fill_equity - self.trading_cost) <= RUIN_FRACTION * previous_equity:
            self.ruined, position_value, self._units = True, 0.0, 0.0
            self.equity = self._cash = RUIN_FRACTION * previous_equity
        self.exposure = position_value / self.equity
        return math.log(self.equity / previous_equity)
