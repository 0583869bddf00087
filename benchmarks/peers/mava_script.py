"""Times one of Mava's training scripts, unchanged, until an evaluation wins 80% of its episodes.

Run it from a checkout of Mava, in an environment with Mava's own requirements:

python mava_script.py mava/systems/ppo/anakin/ff_mappo.py env=smax
"""

import runpy
import sys
import time
from pathlib import Path
from typing import Any

from mava.utils.logger import ConsoleLogger, LogEvent

TARGET = 80


def log(_: Any, data: dict[str, Any], step: int, _number: int, event: LogEvent) -> None:
    if event == LogEvent.EVAL:
        wins = float(data["win_rate"])
        print(f"{wins:.0f}% after {step:,} steps and {time.process_time():.0f} CPU-s", flush=True)
        if wins >= TARGET:
            raise SystemExit


ConsoleLogger.log_dict = log
sys.argv = [str(Path(sys.argv[1]).absolute()), *sys.argv[2:]]
runpy.run_path(sys.argv[0], run_name="__main__")
