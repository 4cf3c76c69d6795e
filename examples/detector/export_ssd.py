"""Exports torchvision's SSDLite as one graph, from a frame of any size to its boxes after NMS."""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from torchvision import ops
from torchvision.models import detection
from torchvision.models.detection.image_list import ImageList


class Detector(torch.nn.Module):
    """An SSD, with the steps around its network written so that no Python depends on a size.

    It takes a uint8 RGB frame of [height, width, 3]. It gives what the SSD gives: boxes as
    (x1, y1, x2, y2) in the frame's pixels, with their scores and labels, the best first.
    """

    def __init__(self, ssd: detection.ssd.SSD) -> None:
        super().__init__()
        self.ssd = ssd.eval()
        self.width, self.height = ssd.transform.fixed_size
        blank = torch.zeros(1, 3, self.height, self.width)
        with torch.no_grad():
            features = list(ssd.backbone(blank).values())
        anchors = ssd.anchor_generator(ImageList(blank, [(self.height, self.width)]), features)
        self.anchors = torch.nn.Buffer(anchors[0])

    def forward(self, frame: torch.Tensor) -> dict[str, torch.Tensor]:
        image = self.ssd.transform.normalize(frame.permute(2, 0, 1) / 255)
        batch = F.interpolate(image[None], (self.height, self.width), mode="bilinear")
        heads = self.ssd.head(list(self.ssd.backbone(batch).values()))
        boxes = self.ssd.box_coder.decode_single(heads["bbox_regression"][0], self.anchors)
        boxes = ops.clip_boxes_to_image(boxes, (self.height, self.width))
        boxes, scores, labels = self.candidates(boxes, heads["cls_logits"][0].softmax(-1))

        # Each class moves to a place of its own, so that one NMS serves all.
        offsets = labels * (max(self.height, self.width) + 1)
        kept = ops.nms(boxes + offsets[:, None], scores, self.ssd.nms_thresh)
        kept = kept[: self.ssd.detections_per_img]

        ratios = [
            torch.full((1,), side, dtype=torch.float32) / resized
            for side, resized in [(frame.shape[1], self.width), (frame.shape[0], self.height)]
        ]
        boxes = boxes[kept] * torch.cat(ratios * 2)
        return {"boxes": boxes, "scores": scores[kept], "labels": labels[kept]}

    def candidates(
        self, boxes: torch.Tensor, scores: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The best boxes of each class but the background, if they score above the threshold.

        torchvision applies the threshold first, which leaves each class with a count of its own.
        """
        best, anchors = scores.T[1:].topk(min(self.ssd.topk_candidates, len(boxes)))
        classes, ranks = torch.where(best > self.ssd.score_thresh)
        return boxes[anchors[classes, ranks]], best[classes, ranks], classes + 1


def export(ssd: detection.ssd.SSD, path: Path, longest_side: int) -> None:
    sides = {
        axis: torch.export.Dim(name, min=1, max=longest_side)
        for axis, name in enumerate(["height", "width"])
    }
    example = torch.zeros(longest_side // 2, longest_side, 3, dtype=torch.uint8)
    program = torch.export.export(Detector(ssd).eval(), (example,), dynamic_shapes=(sides,))
    torch.export.save(program, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the .pt2 to write")
    parser.add_argument("--threshold", type=float, default=0.3, help="the least score of a box")
    parser.add_argument("--longest-side", type=int, default=1920, help="of a frame, in pixels")
    arguments = parser.parse_args()
    ssd = detection.ssdlite320_mobilenet_v3_large(
        weights="COCO_V1", score_thresh=arguments.threshold
    )
    export(ssd, arguments.output, arguments.longest_side)


if __name__ == "__main__":
    main()
