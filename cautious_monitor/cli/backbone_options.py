"""The options that every command with a backbone shares. The defaults are in the comments."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from cautious_monitor.errors import InputError

_PANEL = "Backbone"

BackboneSpec = Annotated[  # = None
    str | None,
    typer.Option(
        "--backbone",
        metavar="SPEC",
        help="What embeds raw inputs, such as timm:resnet18. The kinds are timm, open_clip, hf, "
        "hf-causal and python.",
        rich_help_panel=_PANEL,
    ),
]
Device = Annotated[  # = "auto"
    str,
    typer.Option(
        "--device",
        help="auto (CUDA, then MPS, then CPU), cpu, mps, cuda or cuda:N.",
        rich_help_panel=_PANEL,
    ),
]
Precision = Annotated[  # = "auto"
    str,
    typer.Option(
        "--precision",
        help="auto (a bundle's own, or else the fastest here), fp32, bf16 or fp16.",
        rich_help_panel=_PANEL,
    ),
]
BatchSize = Annotated[  # = None
    int | None,
    typer.Option(
        "--batch-size", min=1, help="The most records in a forward pass.", rich_help_panel=_PANEL
    ),
]
ImageSize = Annotated[  # = None
    int | None,
    typer.Option(
        "--image-size",
        min=1,
        metavar="PIXELS",
        help="In place of the model's own input size.",
        rich_help_panel=_PANEL,
    ),
]
MaxTokens = Annotated[  # = None
    int | None,
    typer.Option(
        "--max-tokens",
        min=1,
        help="Keep only this many first tokens of a text, or last tokens of a question.",
        rich_help_panel=_PANEL,
    ),
]
Templates = Annotated[  # = None
    list[str] | None,
    typer.Option(
        "--template",
        metavar="TEXT",
        help="A prompt with {} for the class name (open_clip, repeatable) or else for the text "
        "or question.",
        rich_help_panel=_PANEL,
    ),
]
OwnHead = Annotated[  # = None
    bool | None,
    typer.Option(
        "--own-head/--no-own-head",
        help="Use the backbone's own class scores. By default they are used if the classes are "
        "the backbone's.",
        show_default=False,
        rich_help_panel=_PANEL,
    ),
]
AllowCode = Annotated[  # = None
    list[str] | None,
    typer.Option(
        "--allow-code",
        metavar="SPEC",
        help="Let a bundle run this python: backbone. Repeatable.",
        rich_help_panel=_PANEL,
    ),
]
ClassesFile = Annotated[  # = None
    Path | None,
    typer.Option(
        "--classes",
        metavar="FILE",
        help="Class names, one a line, in the order of the score columns.",
    ),
]


def read_class_names(path: Path | None) -> tuple[str, ...]:
    if path is None:
        return ()
    try:
        lines = path.read_text(encoding="utf-8-sig").rstrip().splitlines()
    except OSError as error:
        raise InputError(f"cannot read the classes in {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text with one class name a line") from error
    names = tuple(line.strip() for line in lines)
    if not names:
        raise InputError(f"{path} is empty; list one class name a line")
    if "" in names:
        raise InputError(f"line {names.index('') + 1} of {path} is blank; each line is a class")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path} lists {name!r} {count} times; each class needs its own name")
    return names
