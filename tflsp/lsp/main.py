"""Runs the server on the standard streams."""

import asyncio
import logging
import os
import sys
from typing import NoReturn

from pygls.io_ import StdoutWriter

from tflsp.lsp import commands, synchronization
from tflsp.lsp.editor_process import wait_for_editor_exit
from tflsp.lsp.features import FEATURES
from tflsp.lsp.scheduler import Scheduler
from tflsp.lsp.server import Server
from tflsp.lsp.transport import listen
from tflsp.support.streams import take_standard_streams

# A request waits this long for the analysis thread to yield; Python's default is 5 ms.
_THREAD_SWITCH_SECONDS = 0.0001


def serve() -> NoReturn:
    """Run the language server until the editor exits, then end the process."""
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    # pygls logs a traceback for every refusal, and a warning for every late cancellation.
    logging.getLogger("pygls").setLevel(logging.CRITICAL)
    loop = asyncio.new_event_loop()
    server = Server(loop)
    incoming, outgoing = take_standard_streams()
    server.protocol.set_writer(StdoutWriter(outgoing))
    scheduler = Scheduler(server)
    synchronization.register(server, scheduler)
    for register in (commands.register, *FEATURES):
        register(server)

    status = 0
    tasks = (listen(incoming, server.protocol), wait_for_editor_exit(server), scheduler.run())
    try:
        ended = asyncio.wait([*map(loop.create_task, tasks)], return_when=asyncio.FIRST_COMPLETED)
        loop.run_until_complete(ended)
    except SystemExit as exit_notification:
        status = 1 if exit_notification.code else 0
    finally:
        server.stop_workers()
        # Threads may be in the middle of work that nobody waits for any more.
        os._exit(status)
