"""Play recorded steps through an exported policy, in a process that cannot import JAX.

python onnx_player.py MODEL.onnx STEPS.npz ANSWERS.npz
"""

import os
import sys

import numpy as np


def main(model: str, recorded: str, answers: str) -> None:
    sys.modules["jax"] = sys.modules["polymode"] = None
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, steps = onnxruntime.InferenceSession(model, options), dict(np.load(recorded))
    shapes = {given.name: given.shape[1:] for given in session.get_inputs()}
    games = steps["obs"].shape[1]
    feed = {name: np.zeros((games, *shape), np.float32) for name, shape in shapes.items()}
    rows = []
    for step, first in enumerate(steps.pop("first")):
        feed |= {name: values[step] for name, values in steps.items()}
        if "memory" in feed:
            feed["memory"] = np.where(first[:, None, None], 0, feed["memory"])
        rows.append(session.run(None, feed))
        if "memory" in feed:
            feed["memory"] = rows[-1][1]
    names = [output.name for output in session.get_outputs()]
    np.savez(answers, **dict(zip(names, zip(*rows, strict=True), strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
