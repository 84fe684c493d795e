"""What a running enhancer reports about itself."""

from pydantic import BaseModel, Field

from streamvem.audio.conditions import Condition


class Direction(BaseModel):
    """Where the talker is."""

    delays_s: list[float] = Field(
        description="Seconds by which each microphone hears the talker after the reference; 0 for one not in use."
    )
    azimuth_deg: float | None = Field(
        description="From 0 to 360, from the geometry's +x towards +y. Null with no `geometry`, or straight overhead."
    )


class Status(BaseModel):
    """A snapshot of one stream. Levels and ratios are averaged over the last few tenths of a second."""

    samples_in: int = Field(description="Samples taken so far, per channel.")
    samples_out: int = Field(description="Samples returned so far.")
    latency_ms: float = Field(description="Algorithmic latency.")
    input_db: list[float] = Field(description="Level of each microphone in dBFS; -120 is silence.")
    output_db: float = Field(description="Level of the output in dBFS.")
    speech_presence: float = Field(description="From 0, nobody speaks, to 1.")
    snr_db: float = Field(description="Estimated ratio of speech to noise at the reference microphone, over seconds.")
    drift: float = Field(description="Estimated variance of the channel's change per second. It rises with movement.")
    direction: Direction | None = Field(description="Null while nobody speaks, or nobody within the `focus`.")
    health: list[Condition] = Field(description="Each microphone's condition.")
    in_use: list[int] = Field(description="The microphones that are not left out for a fault.")
    reference: int = Field(description="The reference microphone, or the one that stands in while that is left out.")
    clipped_samples: list[int] = Field(description="Samples at or past full scale so far, for each microphone.")
    invalid_samples: int = Field(description="NaN and infinite samples so far. They are taken as zero.")
