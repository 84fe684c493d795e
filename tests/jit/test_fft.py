import numpy as np
import pytest

from streamvem.jit.compiled import kernel
from streamvem.jit.fft import irfft, rfft


@kernel
def there_and_back(rows, spectra, restored):
    rfft(rows, spectra)
    irfft(spectra, restored)


@pytest.mark.parametrize("length", [512, 441])
@pytest.mark.parametrize("count", [1, 13])
def test_it_is_the_discrete_fourier_transform_and_its_inverse(count, length):
    rows = np.random.default_rng(0).standard_normal((count, length), np.float32)
    spectra, restored = np.empty((count, length // 2 + 1), np.complex64), np.empty_like(rows)
    there_and_back(rows, spectra, restored)
    turns = np.outer(range(length), range(length // 2 + 1)) / length
    np.testing.assert_allclose(spectra, rows @ np.exp(-2j * np.pi * turns), atol=1e-4)
    np.testing.assert_allclose(restored, rows, atol=1e-5)
