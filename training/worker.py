"""One process of a run: `python -m training.worker ORDER`, with torchrun's RANK and LOCAL_RANK."""

import logging
import os
import signal
import sys
import threading
import warnings

from pipeline.startup import collect_less


def main() -> None:
    # Imports take seconds, so they come after the signals are dealt with.
    os.dup2(1, 2)  # the launcher shows the one, and keeps the other for torchrun
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the launcher stops its workers
    terminated = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    threading.Thread(target=_exit_with_launcher, daemon=True).start()
    warnings.filterwarnings("ignore", module="megatron|torch")  # mostly on Transformer Engine and Apex being absent
    logging.getLogger("megatron").setLevel(logging.ERROR)
    collect_less()

    import torch

    from pipeline.errors import WenmaiError
    from pipeline.progress import log_to_console
    from training.order import Order
    from training.processes import joined

    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # on having CUDA's compiler and no GPU
    order = Order.model_validate_json(sys.argv[1])
    log_to_console()
    try:
        with joined(order.layout, order.scratch):
            from training.loop import train

            train(order, lambda: terminated.is_set() or order.stop.exists())
    except (WenmaiError, OSError, torch.OutOfMemoryError) as error:
        order.error.write_text(str(error), "utf-8")
        sys.exit(1)


def _exit_with_launcher() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main()
