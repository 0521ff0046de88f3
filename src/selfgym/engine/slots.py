"""A semaphore that serves its waiters by priority. One waiter may take several slots."""

import asyncio
import heapq
from fractions import Fraction
from itertools import count

Amount = int | Fraction


class Slots:
    def __init__(self, size: int) -> None:
        self._size = size
        self._free: Amount = size
        self._waiting: list[tuple[tuple[int, int], int, Amount, asyncio.Future[None]]] = []
        self._arrivals = count()

    def amount_for(self, share: Fraction) -> Amount:
        """The slots that make up this share of all, and at least one."""
        return max(Fraction(1), share * self._size)

    async def acquire(self, priority: tuple[int, int], amount: Amount = 1) -> None:
        """Waits for free slots. The waiter with the smallest `priority` is next, however many it needs."""
        if amount <= self._free and not self._waiting:
            self._free -= amount
            return
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (priority, next(self._arrivals), amount, turn))
        self._serve()
        try:
            await turn
        except asyncio.CancelledError:
            self.release(0 if turn.cancelled() else amount)
            raise

    def release(self, amount: Amount = 1) -> None:
        self._free += amount
        self._serve()

    def _serve(self) -> None:
        while self._waiting:
            _, _, amount, turn = self._waiting[0]
            if not turn.done():
                if amount > self._free:
                    return
                self._free -= amount
                turn.set_result(None)
            heapq.heappop(self._waiting)
