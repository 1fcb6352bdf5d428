"""The networks as they serve: OpenVINO graphs that take one film at a time."""

import sys

# Importing OpenVINO's model converter sends telemetry. This makes that import fail, which OpenVINO
# allows for, and is why the graphs are built by hand.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
