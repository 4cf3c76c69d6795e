"""Trains the demos' models, and writes them beside this script with three digits they never saw.

digits.pt2 learns the data set as it is. drawings.pt2, for the browser, also learns a form of 4 that
the data set lacks, and all of it distorted.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, CC BY 4.0). Needs: pip install torch scikit-learn
"""

import re
from itertools import product
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

HERE = Path(__file__).parent
SHADES = " .:+#"
HELD_OUT = 300
COPIES = 40
DRAWINGS = {2: "two", 4: "four", 7: "seven"}


class DigitReader(nn.Module):
    """Takes 8x8 images with values from 0 to 1. Returns the digits and each one's probability."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.Conv2d(16, 16, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Dropout(0.3),
            nn.Linear(256, 10),
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = self.layers(image).softmax(-1)
        return probabilities.argmax(-1), probabilities


def upright_fours() -> Tensor:
    """Open at the top, with a bar that ends at the stem. The data set's are drawn on 32x32 dots."""
    fours = []
    for left, right, bar, pen in product((4, 6), (20, 22), range(12, 20, 2), (5, 6)):
        dots = torch.zeros(1, 32, 32)
        dots[0, :bar, left : left + pen] = 1
        dots[0, bar : bar + pen, left:right] = 1
        dots[0, :, right : right + pen] = 1
        fours.append(nn.functional.avg_pool2d(dots, 4))
    return torch.stack(fours)


def distort(images: Tensor) -> Tensor:
    """Each image slanted, stretched and bent at random, with a thinner or thicker pen."""
    count = len(images)
    slants = torch.eye(2, 3) + 0.1 * torch.randn(count, 2, 3)
    grid = nn.functional.affine_grid(slants, [count, 1, 16, 16], align_corners=False)
    bends = nn.functional.interpolate(0.1 * torch.randn(count, 2, 4, 4), 16, mode="bilinear")
    bent = nn.functional.grid_sample(images, grid + bends.permute(0, 2, 3, 1), align_corners=False)
    edges = torch.empty(count, 1, 1, 1).uniform_(0.3, 0.6)
    return nn.functional.avg_pool2d(torch.sigmoid(12 * (bent - edges)), 2)


def train(images: Tensor, labels: Tensor, epochs: int) -> DigitReader:
    model = DigitReader()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(epochs):
        for batch in torch.split(torch.randperm(len(images)), 64):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model.layers(images[batch]), labels[batch])
            torch.autograd.backward(loss)
            optimizer.step()
    return model.eval()


def export(model: nn.Module, example: Tensor, name: str) -> None:
    program = torch.export.export(model, (example.clone(),))
    # Stack traces hold absolute paths, which do not belong in a file that is checked in.
    for node in program.graph.nodes:
        if trace := node.meta.get("stack_trace"):
            trace = re.sub(r'File "[^"]*/(site-packages/)', r'File "\1', trace)
            node.meta["stack_trace"] = trace.replace(f"{HERE.resolve()}/", "")
    torch.export.save(program, HERE / name)


def draw(image: Tensor) -> str:
    shades = (image[0] * (len(SHADES) - 1)).round().long().tolist()
    return "".join("".join(2 * SHADES[shade] for shade in row).rstrip() + "\n" for row in shades)


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    model = train(images[HELD_OUT:], labels[HELD_OUT:], epochs=30)
    accuracy = (model(images[:HELD_OUT])[0] == labels[:HELD_OUT]).float().mean()
    print(f"{accuracy:.1%} right on {HELD_OUT} held-out digits")

    # The data set starts with the digits 0 to 9 in order, three times over.
    for digit, name in DRAWINGS.items():
        (HERE / f"{name}.txt").write_text(draw(images[20 + digit]))
    np.save(HERE / "seven.npy", images[27:28].numpy())
    export(model, images[:1], "digits.pt2")

    fours = upright_fours()
    drawn = torch.cat([images[HELD_OUT:], fours]).repeat(COPIES, 1, 1, 1)
    answers = torch.cat([labels[HELD_OUT:], torch.full([len(fours)], 4)]).repeat(COPIES)
    export(train(distort(drawn), answers, epochs=2), images[:1], "drawings.pt2")


if __name__ == "__main__":
    main()
