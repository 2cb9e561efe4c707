"""A wheel may replace timm with an older version, on which the kernel must still start."""

import ast
from pathlib import Path

import kneec_runtime

# Before adding a name, check that timm 0.9.2 has it in that module.
IN_OLDEST_TIMM = {
    "timm.layers.conv2d_same": ["Conv2dSame"],
    "timm.layers.conv_bn_act": ["ConvNormAct"],
    "timm.layers.mlp": ["ConvMlp", "Mlp"],
    "timm.layers.norm_act": ["BatchNormAct2d"],
    "timm.layers.padding": ["get_same_padding"],
    "timm.layers.pos_embed_rel": ["RelPosMlp"],
    "timm.layers.squeeze_excite": ["SEModule"],
    "timm.models": [
        "ConvNeXt",
        "EfficientNet",
        "Eva",
        "MaxxVit",
        "ResNet",
        "VisionTransformer",
        "_efficientnet_blocks",
        "_features",
        "maxxvit",
        "resnet",
    ],
    "timm.models._features": ["FeatureDictNet", "FeatureListNet"],
    "timm.models.convnext": ["ConvNeXtBlock"],
    "timm.models.efficientnet": ["EfficientNetFeatures"],
    "timm.models.maxxvit": [
        "Attention2d",
        "AttentionCl",
        "LayerScale2d",
        "MbConvBlock",
        "PartitionAttentionCl",
        "TransformerBlock2d",
    ],
    "timm.models.vision_transformer": ["Attention", "Block", "LayerScale"],
}


def test_the_runtime_imports_only_what_the_oldest_supported_timm_has():
    files = Path(kneec_runtime.__file__).parent.rglob("*.py")
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("timm")]
    names = {(node.module, alias.name) for node in imports for alias in node.names}
    assert names and [pair for pair in names if pair[1] not in IN_OLDEST_TIMM.get(pair[0], ())] == []
