"""Counts the encoders that kneec can price without a lock, as `kneec lock` would count them.

    python -m benchmarks.encoder_sizes > compiler/kneec/data/encoders.json

The models run on tensors without data, so the largest needs no more memory than the smallest.
"""

import argparse
import json

import torch
from torch._subclasses import FakeTensorMode

from kneec_runtime.local.inspection import count_stages
from kneec_runtime.models.encoders.architecture import Architecture
from kneec_runtime.models.encoders.stages import split

# Each at a resolution that it is commonly given. The cost model scales to others by area.
ENCODERS = {
    160: "test_resnet",
    224: """resnet10t resnet18 resnet34 resnet50 resnet101 resnext50_32x4d seresnext50_32x4d densenet121
        densenet169 nextvit_small focalnet_tiny_srf efficientvit_b2
        efficientnet_b0 tf_efficientnet_b0 mobilenetv3_large_100 regnety_032 caformer_s18 convnext_nano
        coatnet_0_rw_224 coatnet_rmlp_1_rw_224 coatnet_rmlp_2_rw_224 swin_tiny_patch4_window7_224
        swin_small_patch4_window7_224 swin_base_patch4_window7_224
        vit_small_patch16_224 vit_base_patch16_224""",
    256: "maxvit_rmlp_tiny_rw_256 swinv2_tiny_window16_256",
    336: """convnext_large vit_small_patch14_dinov2 vit_base_patch14_dinov2 vit_large_patch14_dinov2
        vit_small_patch14_reg4_dinov2 vit_base_patch14_reg4_dinov2 eva02_small_patch14_336""",
    384: """coatnet_rmlp_2_rw_384 convnext_tiny convnext_small convnext_base convnextv2_tiny convnextv2_base
        efficientnet_b3 efficientnet_b4 tf_efficientnet_b3 tf_efficientnet_b4 tf_efficientnet_b5
        efficientnetv2_rw_s tf_efficientnetv2_s tf_efficientnetv2_m tf_efficientnetv2_l
        maxvit_tiny_tf_384 maxvit_small_tf_384 maxvit_base_tf_384 swin_base_patch4_window12_384
        vit_small_patch16_dinov3 vit_base_patch16_dinov3""",
}


def without_data(architecture):
    """The timm model, for use inside a `FakeTensorMode` that allows real buffers."""
    backbone = architecture.empty().eval()
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        fake = {name: torch.empty(value.shape) for name, value in backbone.named_parameters()}
        backbone.load_state_dict(fake, strict=False, assign=True)
    return backbone.requires_grad_(False), mode


@torch.no_grad()
def count(name, resolution):
    architecture = Architecture(name, resolution, "pooled")
    backbone, mode = without_data(architecture)
    saved = sum(tensor.numel() for tensor in backbone.state_dict().values())
    with mode:
        compute = count_stages(split(architecture, backbone), torch.empty(1, 3, resolution, resolution))
    return {
        "resolution": resolution,
        "gmac": round(sum(compute.stage_gmac), 3),
        "traffic_values": sum(compute.stage_traffic),
        "stages": len(compute.stage_gmac),
        "saved_values": saved,
        "parameters": sum(compute.stage_parameters),
        "activation_values": compute.activation_values,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="count only the smallest")
    chosen = [(name, resolution) for resolution, names in ENCODERS.items() for name in names.split()]
    if parser.parse_args().quick:
        chosen = chosen[:1]
    rows = ",\n".join(f'  "{name}": {json.dumps(count(name, size))}' for name, size in sorted(chosen))
    about = (
        "Written by benchmarks/encoder_sizes.py. saved_values is what a checkpoint holds; parameters is "
        "what a lane holds, position tables included; traffic_values is what the plain operators read and "
        "write for one image."
    )
    print(f'{{\n "format": 1,\n "about": "{about}",\n "encoders": {{\n{rows}\n }}\n}}')


if __name__ == "__main__":
    main()
