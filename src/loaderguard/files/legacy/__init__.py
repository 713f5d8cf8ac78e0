"""Files that earlier releases wrote. Nothing outside this folder knows their shapes or wording."""


def with_current_names(text: str) -> str:
    """Earlier releases had the test dataset's errors elsewhere, and took a crash for noise."""
    text = text.replace("exit-noise: a native crash", "crash: a native crash")
    return text.replace("loaderguard.subject.probe.Probe", "loaderguard.subject.faults.Probe")
