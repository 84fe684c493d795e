"""What a separation reports about itself."""

from pydantic import BaseModel, Field

from streamvem.audio.conditions import Condition


class Talker(BaseModel):
    """Who is on one output."""

    name: str = Field(description="An enrolled talker's name, or else `talker` and the output's number from 1.")
    delays_s: list[float | None] | None = Field(
        None,
        description="Seconds by which each microphone hears them after the reference; null for one that is not in use. "
        "Null while the output has no talker.",
    )
    azimuth_deg: float | None = Field(None, description="From 0 to 360. Null with no `geometry`, or no talker.")


class SeparatorStatus(BaseModel):
    """A snapshot of one stream. Levels are averaged over the last few tenths of a second."""

    samples_in: int = Field(description="Samples taken so far, per channel.")
    samples_out: int = Field(description="Samples returned so far, per talker.")
    latency_ms: float = Field(description="Algorithmic latency.")
    output_db: list[float] = Field(description="Level of each output in dBFS; -120 is silence.")
    input_db: list[float] = Field(description="Level of each microphone in dBFS.")
    health: list[Condition] = Field(description="Each microphone's condition.")
    in_use: list[int] = Field(description="The microphones in use, the reference or its stand-in first.")
    talkers: list[Talker] = Field(description="For each output.")
