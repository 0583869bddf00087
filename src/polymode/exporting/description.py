"""What an exported file takes and gives, as text."""

from pathlib import Path


def describe_model(path: Path) -> str:
    import onnx

    graph = onnx.load_model_from_string(path.read_bytes()).graph
    lines = [f"{path} ({path.stat().st_size / 1e3:,.0f} kB)"]
    for side, values in ("input", graph.input), ("output", graph.output):
        for value in values:
            tensor = value.type.tensor_type
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
            shape = ", ".join(axis.dim_param or str(axis.dim_value) for axis in tensor.shape.dim)
            lines.append(f"  {side:<6}  {value.name:<11}  {dtype:<7}  [{shape}]")
    return "\n".join(lines)
