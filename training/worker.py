"""One process of a run: `python -m training.worker ORDER`, with torchrun's RANK and LOCAL_RANK."""

import logging
import os
import signal
import sys
import threading
import warnings


def main() -> None:
    # Saving a checkpoint spawns a process that imports this module again, so it imports nothing heavy at the top.
    os.dup2(1, 2)  # the launcher shows the one, and keeps the other for torchrun
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the launcher stops its workers
    threading.Thread(target=_exit_with_launcher, daemon=True).start()
    warnings.filterwarnings("ignore", module="megatron|torch")  # mostly on Transformer Engine and Apex being absent
    logging.getLogger("megatron").setLevel(logging.ERROR)

    from pipeline.errors import WenmaiError
    from pipeline.progress import log_to_console
    from training.launch import Order
    from training.processes import joined
    from training.run import Run

    order = Order.model_validate_json(sys.argv[1])
    log_to_console()
    try:
        with joined(order.layout, order.scratch):
            from training.loop import train

            train(Run(order.run), order.layout, order.last_stage)
    except (WenmaiError, OSError) as error:
        (order.scratch / "error").write_text(str(error), "utf-8")
        sys.exit(1)


def _exit_with_launcher() -> None:
    os.read(0, 1)
    import psutil

    for child in psutil.Process().children(recursive=True):
        child.kill()
    os._exit(1)


if __name__ == "__main__":
    main()
