"""What every group of settings shares."""

from pydantic import BaseModel, ConfigDict

MIB = 1 << 20


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False
    )
