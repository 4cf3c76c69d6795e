import os


def turn_off() -> None:
    """The peers report usage unless this comes before they are imported."""
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1")
