"""What goes wrong with one microphone, by the condition that should be reported."""

import numpy as np

FAULTS = {
    "dead": "silent",
    "50 dB down": "silent",
    "copy": "duplicate",
    "clipping": "clipping",
    "loud hiss": "noise",
    "equal hiss": "noise",
    "faint hiss": "noise",
    "offset": "offset",
}


def spoilt(audio, fault, channel, span=slice(None)):
    """A copy of (samples, channels). Every fault is in proportion to the level, for which 0.03 is usual."""
    out, own = audio.copy(), audio[:, channel]
    level, hiss = own.std(), np.random.default_rng(0).standard_normal(len(own))
    out[span, channel] = {
        "dead": 0 * own,
        "50 dB down": own / 316,
        "copy": audio[:, channel - 1 if channel else 1],
        "clipping": np.clip(8 * own, -6 * level, 6 * level),
        "loud hiss": 10 * level * hiss,
        "equal hiss": level * hiss,
        "faint hiss": level * hiss / 10,
        "offset": own + 4 * level,
    }[fault][span]
    return out
