"""The detector example, against the torchvision detector that it is made from."""

import runpy
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from executorch.runtime import Runtime
from harness import ROOT, arrays, run, taper
from torchvision.models import detection


def picture(height, width):
    """Blotches of color, as noise would average to gray when it is resized."""
    colors = F.interpolate(torch.rand(1, 3, 9, 9), (height, width), mode="bilinear")
    return (colors[0].permute(1, 2, 0) * 255).byte().contiguous()


def detect(ssd, frame):
    with torch.no_grad():
        return arrays(ssd([frame.permute(2, 0, 1) / 255])[0])


def untrained_ssd():
    ssd = detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, num_classes=5, score_thresh=0.5, nms_thresh=0.3,
        topk_candidates=12, detections_per_img=30,
    )  # fmt: skip
    # With their initial statistics the norms let the signal die out, and all scores tie.
    for layer in ssd.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    images = torch.stack([picture(320, 320) for _ in range(4)]).permute(0, 3, 1, 2) / 127.5 - 1
    with torch.no_grad():
        ssd.head(list(ssd.backbone(images).values()))
    return ssd.eval()


def assert_same_detections(got, wanted):
    """Boxes whose scores all but tie may change places, so they are paired by position."""
    assert [each.shape for each in got] == [each.shape for each in wanted]
    (boxes, scores, labels), (true_boxes, true_scores, true_labels) = got, wanted
    assert (np.diff(scores) <= 0).all()
    order, true_order = (np.lexsort((s, c)) for s, c in [(scores, labels), wanted[1:]])
    np.testing.assert_array_equal(labels[order], true_labels[true_order])
    np.testing.assert_allclose(scores[order], true_scores[true_order], atol=1e-4)
    np.testing.assert_allclose(boxes[order], true_boxes[true_order], atol=0.01)


def test_a_frame_of_any_size_gives_the_boxes_of_torchvision():
    torch.manual_seed(0)
    ssd = untrained_ssd()
    runpy.run_path(ROOT / "examples" / "detector" / "export_ssd.py")["export"](ssd, "ssd.pt2", 640)
    assert taper("compile", "ssd.pt2", "-o", "ssd.pte").stderr == ""

    frames = [picture(*sides) for sides in [(480, 640), (333, 101), (320, 320), (1, 40)]]
    expected = [detect(ssd, frame) for frame in frames]
    results, _ = run("ssd.pte", [(frame,) for frame in frames], Path())
    for got, wanted in zip(results, expected, strict=True):
        assert_same_detections(got, wanted)
    method = Runtime.get().load_program("ssd.pte").load_method("forward")
    assert_same_detections(arrays(method.execute([frames[1]])), expected[1])
