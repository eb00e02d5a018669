"""The chart that follows a card in Telegram.

It is a message of its own, sent once from a thread of its own. So a card is not cut to the length of
a caption, and a chart that is slow or fails does nothing to any card.
"""

import threading

from agency_assets.core.records import EntryOrder
from agency_assets.reporting.lookups import prices
from resources.messaging.telegram import Telegram
from resources.runtime.logs import log
from resources.storage.home import Home

THREAD_NAME = "chart"
_SESSIONS = 60


def send_chart_soon(home: Home, bot: Telegram, chat_id: int, order: EntryOrder, card_message_id: int) -> None:
    def send() -> None:
        try:
            from resources.messaging.price_chart import price_chart

            bars = prices(home.lake, order.ticker, None, order.session, _SESSIONS, is_adjusted=True)
            png = price_chart(order, [(bar["date"], bar["close"]) for bar in reversed(bars)])
            bot.send_photo(chat_id, png, f"{order.ticker}: the last {len(bars)} sessions.", card_message_id)
        except Exception as error:
            log(home.root, "chart_failed", "warning", trace_id=order.trace_id, problem=str(error))

    threading.Thread(target=send, name=THREAD_NAME).start()
