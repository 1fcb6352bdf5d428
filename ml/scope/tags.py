"""What an image's DICOM tags rule out, before any network has seen it."""

from ml.refusals import NotFrontalChest

FRONTAL_VIEWS = frozenset({"AP", "PA"})
_OTHER_VIEWS = frozenset(
    {"LL", "RL", "LAT", "LATERAL", "LLD", "RLD", "LLO", "RLO", "LAO", "RAO", "LPO", "RPO"}
)
# Exports and secondary captures say OT or SC, whatever they show.
_MAYBE_RADIOGRAPH = frozenset({"CR", "DX", "DR", "RG", "OT", "SC"})


def objection(modality: str | None, view: str | None) -> NotFrontalChest | None:
    if modality and modality not in _MAYBE_RADIOGRAPH:
        return NotFrontalChest(f"Its DICOM modality is {modality}, not CR or DX.")
    if view in _OTHER_VIEWS:
        return NotFrontalChest(f"Its DICOM view is {view}, not PA or AP.")
    return None
