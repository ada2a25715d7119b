"""What each run is to meet, drawn from the seed before anything starts."""

from dataclasses import dataclass, field
from random import Random

from . import troubles as t
from .troubles import Trouble

PROJECTS = 3


@dataclass
class Task:
    """One step: its troubles come first, then its subagents or its own command."""

    troubles: list[Trouble] = field(default_factory=list)
    subagents: list[list["Task"]] = field(default_factory=list)

    def __str__(self) -> str:
        work = [f"subagent({describe(tasks)})" for tasks in self.subagents] or ["step"]
        return " ".join([trouble.__name__ for trouble in self.troubles] + work)


@dataclass
class Plan:
    name: str
    kind: str
    gemini: bool
    project: int
    # The last one stands for the final answer.
    tasks: list[Task]


def describe(tasks: list[Task]) -> str:
    return ", ".join(map(str, tasks))


def draw(seed: int, number: int) -> Plan:
    dice = Random(f"{seed}/{number}")
    kind = dice.choices(["recoverable", "healthy", "stopped"], [55, 35, 10])[0]
    gemini = dice.random() < 0.4
    root = [Task() for _ in range(dice.randint(3, 4))]
    sessions = [root]
    if dice.random() < 0.35:
        sessions += [[Task(), Task()] for _ in range(dice.choice([1, 1, 2]))]
        dice.choice(root[:-1]).subagents = sessions[1:]

    def add(anywhere: list[Trouble], root_only: list[Trouble]) -> None:
        tasks = dice.choice(sessions)
        task = dice.choice(tasks)
        # Three tries are allowed, and a killed server may need one.
        if sum(len(each.troubles) for each in ([task] if tasks is root else tasks)) < 2:
            choices = anywhere + root_only if tasks is root else anywhere
            usable = [each for each in choices if not (gemini and each in t.OPENAI_ONLY)]
            task.troubles.append(dice.choice(usable))

    if kind == "stopped":
        add(t.ESCAPES, [t.wrong_key])
    elif kind == "healthy":
        for _ in range(dice.choice([1, 1, 2])):
            add(t.ODDITIES, t.ROOT_ODDITIES)
    else:
        for _ in range(dice.choice([1, 1, 2, 3])):
            add(t.FAULTS, t.ROOT_FAULTS)
        if dice.random() < 0.2:
            add(t.ODDITIES, t.ROOT_ODDITIES)
    return Plan(f"run{number}", kind, gemini, dice.randrange(PROJECTS), root)
