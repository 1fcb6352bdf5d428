from app.operations import readiness
from tests.support import films
from tests.support.nodes import import_folder


def shortfalls(node):
    with node.transaction() as session:
        return " ".join(readiness.shortfalls(session))


def test_a_node_is_ready_only_when_a_round_could_be_promoted(serving_node, tmp_path):
    assert "Training needs 10 more patients" in shortfalls(serving_node)

    import_folder(serving_node, films.write_hospital(tmp_path / "few", 20, 10, films_each=1))
    assert "needs 180 more training images" in shortfalls(serving_node)
    assert "20 more normal and 20 more pneumonia held-back" in shortfalls(serving_node)

    more = films.write_hospital(tmp_path / "more", 90, 10, films_each=2, first=5000)
    import_folder(serving_node, more)
    assert shortfalls(serving_node) == ""
