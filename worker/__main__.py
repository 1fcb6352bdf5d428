import os

from app.core import memory, processes


def main() -> None:
    environment = dict(os.environ)  # As it was given, for the process that follows this one.
    processes.stop_with_parent()
    memory.spare_numpy_its_threads()
    with memory.lasting_imports():
        from worker import lifetime

    if lifetime.work_until_stopped_or_due():
        command = processes.python_module("worker")
        os.execve(command[0], command, environment)


main()
