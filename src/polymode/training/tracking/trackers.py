"""TensorBoard's event files and Weights & Biases' runs, kept inside the run folder."""

import os
import secrets
import time
from typing import Any

from polymode.files import write_atomically
from polymode.runs.config import RunConfig
from polymode.runs.folder import EVENTS, WANDB_ID, RunFolder

# A service that stops answering must not hold a finished run for ever.
UPLOAD_SECONDS = 120


class TensorBoard:
    """Each session writes the whole history anew, so a resumed run has no doubled or lost rows."""

    def __init__(self, folder: RunFolder, config: RunConfig) -> None:
        # Not the library's threaded writer, whose errors never reach the caller.
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        # An open dashboard reads on in the file whose name sorts last.
        path = folder.path / EVENTS.replace("*", str(time.time_ns()))
        path.parent.mkdir(exist_ok=True)
        for earlier in folder.path.glob(EVENTS):
            # Emptied, because a dashboard never gets past a file that has vanished.
            earlier.write_bytes(b"")
        self._event, self._writer = Event, RecordWriter(path.open("wb"))
        self._write(wall_time=time.time(), file_version="brain.Event:2")
        # Tells that dashboard to forget the rows that it has.
        self._write(wall_time=time.time(), step=0, session_log={"status": SessionLog.START})

    def log(self, step: int, scalars: dict[str, float], age: float) -> None:
        values = [{"tag": name, "simple_value": value} for name, value in scalars.items()]
        self._write(wall_time=time.time() - age, step=step, summary={"value": values})

    def close(self, failed: bool) -> None:
        self._writer.close()

    def _write(self, **fields: Any) -> None:
        self._writer.write(self._event(**fields).SerializeToString())
        self._writer.flush()


class WeightsAndBiases:
    """One W&B run for each run folder, whatever the number of sessions."""

    def __init__(self, folder: RunFolder, config: RunConfig) -> None:
        import wandb

        kept = folder.path / WANDB_ID
        if not kept.exists():
            kept.parent.mkdir(exist_ok=True)
            write_atomically(kept, secrets.token_hex(6).encode())
        described = config.as_dict()
        del described["environment"]
        title = f"{config.environment.name} {config.method}"
        self._run = wandb.init(
            id=kept.read_text().strip(),
            resume="allow",
            # Leaves alone any W&B run that the caller has open.
            reinit="create_new",
            dir=folder.path,
            project=os.environ.get("WANDB_PROJECT", "polymode"),
            group=os.environ.get("WANDB_RUN_GROUP", title),
            name=os.environ.get("WANDB_NAME", f"{title} seed {config.seed}"),
            config=described,
            settings=wandb.Settings(
                silent=True,
                console="off",
                finish_timeout=UPLOAD_SECONDS,
                disable_git=True,
                save_code=False,
                x_disable_meta=True,
                x_disable_stats=True,
                x_disable_machine_info=True,
                x_save_requirements=False,
            ),
        )
        # W&B's history only grows. Offline, each session has its own and this is 0.
        self._first_step = self._run.step

    def log(self, step: int, scalars: dict[str, float], age: float) -> None:
        if step >= self._first_step:
            self._run.log(scalars, step=step, commit=True)

    def close(self, failed: bool) -> None:
        self._run.finish(exit_code=int(failed))
