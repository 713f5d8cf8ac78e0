"""Files that earlier releases wrote. Nothing outside this folder knows their shapes or wording."""


def with_current_names(text: str) -> str:
    """Version 0.1.0 had the test dataset's errors in another module."""
    return text.replace("loaderguard.subject.probe.Probe", "loaderguard.subject.faults.Probe")
