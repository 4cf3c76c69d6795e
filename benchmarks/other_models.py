"""Exports one of the architectures that the engine is not tuned on, as models.py does.

They show whether its speed carries over. One that is ever used for tuning should be replaced.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision.models as vision
import transformers
from models import FirstResult, Model, export_made, image_model
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone


def from_pixels(network: torch.nn.Module, side: int = 224) -> Model:
    return image_model(FirstResult(network, "pixel_values"), side)


def feature_pyramid() -> Model:
    network = resnet_fpn_backbone(
        backbone_name="resnet34", weights=None, norm_layer=torch.nn.BatchNorm2d
    )
    return image_model(FirstResult(network, "x"), 256)


def t5_encoder() -> Model:
    network = transformers.T5EncoderModel(transformers.T5Config())
    return Model(FirstResult(network, "input_ids"), (torch.randint(32000, (1, 96)),))


def wav2vec2() -> Model:
    """The base model with half its layers, on two seconds of sound."""
    network = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(num_hidden_layers=6))
    return Model(FirstResult(network, "input_values"), (torch.randn(1, 32000),))


def squeezebert() -> Model:
    """Its projections are grouped convolutions."""
    network = transformers.SqueezeBertModel(transformers.SqueezeBertConfig())
    return Model(FirstResult(network, "input_ids"), (torch.randint(30000, (1, 64)),))


OTHERS: dict[str, Callable[[], Model]] = {
    "inception_v3": lambda: image_model(
        vision.inception_v3(aux_logits=False, init_weights=False), 299
    ),
    "mnasnet": lambda: image_model(vision.mnasnet1_0()),
    "maxvit_tiny": lambda: image_model(vision.maxvit_t()),
    "feature_pyramid": feature_pyramid,
    "mobilevit_small": lambda: from_pixels(
        transformers.MobileViTForImageClassification(transformers.MobileViTConfig()), 256
    ),
    "poolformer_s12": lambda: from_pixels(
        transformers.PoolFormerModel(transformers.PoolFormerConfig())
    ),
    "segformer_b0": lambda: from_pixels(
        transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=19)),
        384,
    ),
    "t5_encoder": t5_encoder,
    "squeezebert": squeezebert,
    "wav2vec2": wav2vec2,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=OTHERS)
    parser.add_argument("-o", dest="folder", type=Path, required=True)
    options = parser.parse_args()
    export_made(OTHERS[options.name], options.folder)
