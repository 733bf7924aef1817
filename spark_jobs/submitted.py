"""The application that `spark-submit` runs for Airflow: STAGE JOB_AS_JSON PID_OF_THE_TASK.

Exit status 2 says that a retry would not help.
"""

import os
import sys
import threading

# This folder's modules, such as `tokenize`, would hide the standard library's.
sys.path = [folder for folder in sys.path if folder != os.path.dirname(os.path.abspath(__file__))]  # noqa: PTH100, PTH120


def main() -> None:
    import psutil

    from pipeline.crawl.client import Blocked
    from pipeline.errors import UsageError, WenmaiError
    from pipeline.graph import run_stage
    from pipeline.job import Job
    from pipeline.progress import log_to_console
    from pipeline.startup import keep_arrow_from_pandas, prefer_installed_pyspark

    def end_with(process: psutil.Process) -> None:
        """A driver that outlived its task would hold the lock against the retry."""
        process.wait()
        os._exit(1)

    stage, job, task = sys.argv[1:]
    for pid in (int(task), os.getppid()):
        threading.Thread(target=end_with, args=(psutil.Process(pid),), daemon=True).start()
    log_to_console()
    prefer_installed_pyspark()
    keep_arrow_from_pandas()
    try:
        run_stage(Job.from_json(job), stage)
    except (WenmaiError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError | Blocked) else 1)


if __name__ == "__main__":
    main()
