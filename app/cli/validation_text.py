"""The validation report on a terminal."""

from app.core.formats import BANDS, LEFT_OUT, counted, decimal, interval, percent
from app.validation.performance import Performance
from app.validation.report import GroupReport, Report
from ml.scope.age_bands import AgeBand


def show(report: Report, kept_films: bool) -> None:
    print(f"Version {report.model_version}, on {counted(report.films, 'labelled film')}")
    for reason, count in report.left_out.items():
        print(f"Left out: {count:,} {LEFT_OUT[reason]}")
    for finding, reasons in report.refused.items():
        for reason, count in reasons.items():
            print(f"Refused: {count:,} labelled {finding}, as {reason.replace('_', ' ')}")

    if report.answered.patients:
        print("\nAs the node answers now, with 95% intervals")
        _figures(report.answered)
    by_band = {BANDS[AgeBand(band)]: each for band, each in report.by_age_band.items()}
    for title, parts in (
        ("age", by_band),
        ("machine", report.by_machine),
        ("view", report.by_view),
    ):
        if len(parts) > 1:
            print(f"\nBy {title}")
            for name, each in parts.items():
                rates = f"sensitivity {interval(each.sensitivity)}, "
                rates += f"specificity {interval(each.specificity)}"
                print(f"  {name}, {counted(sum(each.films.values()), 'film')}: {rates}")
    for group in report.groups:
        _group(group, report.sensitivity)

    if report.applied:
        applied = counted(len(report.points), "operating point")
        print(f"\nApplied {applied}. To undo it: pneumofed revert")
        if kept_films:
            print("The films are kept on the node, to refit later versions on. They do not train.")
    elif report.points:
        print("\nTo adopt the fitted thresholds, run this again with --apply.")
    if report.films and report.prevalence is None:
        print("With no --prevalence, PPV and NPV assume the share of pneumonia among these films.")


def _figures(figures: Performance) -> None:
    at = f"at a prevalence of {percent(figures.prevalence)}"
    for title, estimate, text in (
        ("Sensitivity", figures.sensitivity, interval(figures.sensitivity)),
        ("Specificity", figures.specificity, interval(figures.specificity)),
        (
            "Other findings flagged",
            figures.other_findings_flagged,
            interval(figures.other_findings_flagged),
        ),
        ("AUC against normal", figures.auc, interval(figures.auc, decimal)),
        (
            "AUC against all others",
            figures.other_findings_flagged,
            interval(figures.auc_against_all, decimal),
        ),
        ("PPV", figures.ppv, f"{interval(figures.ppv)} {at}"),
        ("NPV", figures.npv, interval(figures.npv)),
        ("Calibration error", figures.calibration_error, decimal(figures.calibration_error)),
    ):
        if estimate is not None:
            print(f"  {title:24}{text}")


def _group(group: GroupReport, sensitivity: float) -> None:
    print(f"\nFitted for {percent(sensitivity)} sensitivity: {group.name}")
    if group.shortfall:
        print(f"  No operating point. {group.shortfall}")
    if group.caution:
        print(f"  {group.caution}")
    if group.cross_validated:
        print("  Cross-validated:")
        _figures(group.cross_validated)
        print(
            f"  {'Target':>8}{'Cut':>8}{'Sensitivity':>13}{'Specificity':>13}{'PPV':>8}{'NPV':>8}"
        )
    for row in group.thresholds:
        found, cleared, ppv, npv = (
            percent(each.value if each else None)
            for each in (row.sensitivity, row.specificity, row.ppv, row.npv)
        )
        print(f"  {percent(row.target):>8}{row.cut:>8.2f}{found:>13}{cleared:>13}{ppv:>8}{npv:>8}")
