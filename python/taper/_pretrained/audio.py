"""Whisper's log-mel spectrogram, as part of the graph."""

from typing import Any

import torch


class LogMel(torch.nn.Module):
    """Pads mono samples with silence, and gives what a `WhisperFeatureExtractor` does."""

    window: torch.Tensor
    filters: torch.Tensor

    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self.longest: int = extractor.n_samples
        self.hop: int = extractor.hop_length
        # Saving the export warns of a tensor that does not fill its storage in order.
        self.window = torch.nn.Buffer(torch.hann_window(extractor.n_fft).clone())
        self.filters = torch.nn.Buffer(torch.tensor(extractor.mel_filters).float().contiguous())

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        padded = torch.nn.functional.pad(samples, (0, self.longest - samples.shape[0]))
        spectrum = padded.stft(len(self.window), self.hop, window=self.window, return_complex=True)
        power = torch.view_as_real(spectrum.T[:-1]).square()
        log_mel = ((power[..., 0] + power[..., 1]) @ self.filters).clamp(min=1e-10).log10()
        return ((log_mel.maximum(log_mel.max() - 8) + 4) / 4).T[None]
