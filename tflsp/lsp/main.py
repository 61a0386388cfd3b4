"""Runs the server on the standard streams."""

import asyncio
import logging
import os
import sys
from typing import NoReturn

from pygls.io_ import StdoutWriter

from tflsp.lsp import commands, synchronization
from tflsp.lsp.features import FEATURES
from tflsp.lsp.scheduler import Scheduler
from tflsp.lsp.server import Server
from tflsp.lsp.transport import listen
from tflsp.text.streams import take_standard_streams

# A request waits this long for the analysis thread to let go; Python's default is 5 ms.
_THREAD_SWITCH_SECONDS = 0.0001


def serve() -> NoReturn:
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    # pygls logs a traceback for every refusal, and a warning for every late cancellation.
    logging.getLogger("pygls").setLevel(logging.CRITICAL)
    server = Server()
    incoming, outgoing = take_standard_streams()
    server.protocol.set_writer(StdoutWriter(outgoing))
    scheduler = Scheduler(server)
    synchronization.register(server, scheduler)
    for register in (commands.register, *FEATURES):
        register(server)

    loop = asyncio.new_event_loop()
    analysis = loop.create_task(scheduler.run())
    status = 0
    try:
        loop.run_until_complete(listen(incoming, server.protocol))
    except SystemExit as exit_notification:
        status = 1 if exit_notification.code else 0
    finally:
        analysis.cancel()
        server.stop_workers()
        # Threads may be in the middle of work that nobody waits for any more.
        os._exit(status)
