"""The command that scores image files."""

import json
from pathlib import Path
from typing import Annotated

import typer

from app.accounts.roles import COMMAND_LINE
from app.cli.terminal import remarks, with_progress
from app.core import memory
from app.core.formats import BANDS, DISCLAIMER, FINDINGS, score
from ml import folders


def predict(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    as_json: Annotated[bool, typer.Option("--json", help="A line of JSON for each file.")] = False,
) -> None:
    """Score X-rays with the served model, and keep them as studies. No server is needed."""
    with memory.lasting_imports():
        from app.core.errors import Problem
        from app.core.fields import displayable
        from app.operations.startup import open_node
        from app.studies import intake
        from app.studies.answer import Answer

    node, files, refused = open_node(), _files(paths), 0
    for root, path in with_progress(files, "Scoring"):
        try:
            with path.open("rb") as file:
                upload = intake.Upload(file, folders.name_within(root, path), COMMAND_LINE)
                answer = Answer.of(intake.take_in(node, upload))
        except (Problem, OSError) as error:
            is_hidden = getattr(error, "code", None) == "result_hidden"
            refused += not is_hidden
            detail = f"{error.strerror}." if isinstance(error, OSError) else str(error)
            fields = {"code": getattr(error, "code", "unreadable"), "detail": detail}
            fields |= getattr(error, "extensions", {})
            sentence = detail if is_hidden else f"Not scored. {detail}"
        else:
            fields = answer.model_dump(mode="json")
            sentence = (
                f"{FINDINGS[answer.label]} (score {score(answer.score)}, on the threshold for "
                f"{BANDS[answer.age_band]}; model {answer.model_version})"
            )
        if as_json:
            print(json.dumps({"path": str(path), **fields}))
        else:
            print(f"{displayable(str(path), 4096)}: {sentence}")
    if not as_json:
        remarks.print(DISCLAIMER)
    if refused:
        raise typer.Exit(1)


def _files(paths: list[Path]) -> list[tuple[Path, Path]]:
    """Each file, after the argument that named it."""
    files = []
    for path in paths:
        if not (found := folders.files_under(path)):
            raise typer.BadParameter(f"{path} holds no files.")
        files += [(path, file) for file in found]
    return files
