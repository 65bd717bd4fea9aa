"""DFT and STFT against NumPy in double precision, for each way in which a length is taken apart."""

import numpy as np
import pytest
from support.onnx_graphs import Graph, run_both


def assert_spectra(g, outputs, spectra, tolerance=1e-6):
    for results in run_both(g.model(*outputs), g.feeds):
        for found, wanted in zip(results, spectra, strict=True):
            parts = np.stack([wanted.real, wanted.imag] if np.iscomplexobj(wanted) else [wanted], -1)
            np.testing.assert_allclose(found, parts, 0, tolerance * np.abs(parts).max())


def as_complex(x):
    return x.astype(np.float64) @ np.array([1, 1j][: x.shape[-1]])


@pytest.mark.parametrize("length", [1, 12, 251, 400, 2 * 263, 4099, 8192])
def test_complex_and_real_signals(length):
    g = Graph()
    pairs, real = g.normal(2, length, 2), g.normal(length, 1)
    outputs = g.DFT(g.input(pairs)), g.DFT(g.input(real), onesided=1)
    assert_spectra(g, outputs, [np.fft.fft(as_complex(pairs)), np.fft.rfft(as_complex(real).real)])


@pytest.mark.parametrize(("length", "real_length"), [(2, 2), (8, 9), (256, 300)])
def test_inverses_pad_or_cut_along_any_axis(length, real_length):
    g = Graph()
    bins = g.normal(20, 3, 2)
    x, spectrum = g.input(bins), as_complex(bins)
    outputs = g.DFT(x, length, 0, inverse=1), g.DFT(x, real_length, 0, inverse=1, onesided=1)
    assert_spectra(g, outputs, [np.fft.ifft(spectrum, length, 0), np.fft.irfft(spectrum, real_length, 0)])


def test_double_precision():
    g = Graph()
    x = g.normal(1, 269, 2, dtype=np.float64)
    assert_spectra(g, [g.DFT(g.input(x))], [np.fft.fft(as_complex(x))], 1e-14)


def test_overlapping_frames():
    g = Graph()
    signal, window = g.normal(2, 1500, 1), g.normal(400)
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(signal).real, 400, 1)[:, ::160]
    assert_spectra(g, [g.STFT(g.input(signal), 160, window, 400)], [np.fft.rfft(frames * window)])
