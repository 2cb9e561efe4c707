"""The built-in models as a good notebook runs them: eager timm, batches of 16, fp16 autocast on CUDA.

It is the peer that the benchmarks time and the oracle that the tests trust, so it follows the models'
definitions step by step and imports nothing from `kneec_runtime.models`.
"""

import numpy as np
import safetensors.torch
import timm
import torch
import torch.nn.functional as F

BATCH = 16
MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


def read_weights(path, key=None):
    """The state dictionary in a file with timm's names, and the file's `lab` if it has one."""
    if str(path).endswith(".safetensors"):
        prefix = f"{key}." if key else ""
        flat = safetensors.torch.load_file(path)
        return {name[len(prefix) :]: value for name, value in flat.items() if name.startswith(prefix)}, None
    saved = torch.load(path, weights_only=True)
    lab = saved.get("lab")
    for step in key.split(".") if key else ():
        saved = saved[int(step)] if isinstance(saved, list) else saved[step]
    return saved.get("model", saved.get("state_dict", saved)), lab


def build_encoder(name, resolution, weights):
    """timm's model, initialised as usual and then loaded."""
    options = {}
    if "cls_token" in weights and "pos_embed" in weights:
        patch = weights["patch_embed.proj.weight"].shape[-1]
        side = int(weights["pos_embed"].shape[1] ** 0.5) * patch
        options = {"img_size": side, "dynamic_img_size": True, "global_pool": "token"}
    elif timm.models.get_pretrained_cfg(name).fixed_input_size:
        options = {"img_size": resolution} | ({"global_pool": "token"} if "cls_token" in weights else {})
    encoder = timm.create_model(name, num_classes=0, **options)
    encoder.load_state_dict(weights)
    return encoder.eval()


def stack_windows(pixels, count):
    """The centre slice of each window of a stack."""
    filled = [index for index, plane in enumerate(pixels) if plane.any()]
    centres = list(range(filled[0] + 1, filled[-1])) if len(filled) >= 3 else [1]
    return [centres[round(position)] for position in np.linspace(0, len(centres) - 1, count)]


def slot_windows(depth, slot, count):
    start = (depth - 2 - count) // 2
    return [slot * depth + start + step + 1 for step in range(count)]


def images(family, settings, pixels, centres, device):
    """The encoder's input for the window around each centre."""
    token = family.model.feed == "token"
    ends = np.cumsum(settings.slot_sizes)
    windows = []
    for centre in centres:
        window = pixels[[centre] * 3] if token else pixels[centre - 1 : centre + 2]
        if family.view == "reversed":
            window = window[::-1]
        if family.view == "mirrored":
            plane = settings.planes[int((centre >= ends).sum())]
            window = window[::-1] if plane == "sagittal" else window[:, :, ::-1]
        windows.append(window)
    x = torch.from_numpy(np.stack(windows)).to(device).float() / 255
    x = F.interpolate(x, (family.resolution,) * 2, mode="bilinear", align_corners=False, antialias=False)
    return x * 2 - 1 if token else (x - MEAN.to(device)) / STD.to(device)


def slot_features(encoder, x, parts):
    if getattr(encoder, "cls_token", None) is None:
        return encoder(x)
    tokens = encoder.forward_features(x)
    patches = tokens[:, encoder.num_prefix_tokens :]
    features = [tokens[:, 0], patches.mean(1)]
    if parts == "cls_mean_focal":
        features.append(patches.sort(1, descending=True).values[:, : max(patches.shape[1] // 8, 1)].mean(1))
    return torch.cat(features, 1)


def _linear(w, name, x):
    return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]


def _norm(w, name, x):
    return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])


def _project(w, name, x):
    return F.gelu(_linear(w, f"{name}.1", _norm(w, f"{name}.0", x)))


def window_logits(w, x, gated):
    h = _norm(w, "norm", x)
    hidden = torch.tanh(_linear(w, "att.0", h))
    if gated:
        hidden = hidden * torch.sigmoid(_linear(w, "gate", h))
    a = _linear(w, "att.3", hidden).softmax(0)
    return torch.einsum("kt,kf,tf->t", a, h, w["clsW"]) + w["clsb"]


def slot_logits(w, x, present):
    h = _project(w, "proj", x) + w["slot_emb"]
    scores = w["query"] @ h.T / 16 + w.get("slot_prior", 0)
    scores[:, ~torch.tensor(present)] = -1e4
    return torch.einsum("ts,sf,tf->t", scores.softmax(1), h, w["out.weight"]) + w["out.bias"]


def token_logits(w, x, present):
    """`x` holds the features of the present slices only; the others are zeros."""
    slots, depth = len(w["plane"]), len(w["position"])
    keep = torch.tensor(present, device=w["plane"].device).repeat_interleave(depth)
    cached = torch.zeros(slots * depth, len(w["project.0.weight"]), dtype=torch.float16, device=keep.device)
    if x is not None:
        cached[keep] = x.half()
    u = _project(w, "project", cached.float()).view(slots, depth, -1)
    u = (u + w["plane"][:, None] + w["position"][None]).flatten(0, 1)
    m = u[keep].mean(0) if keep.any() else torch.zeros_like(u[0])
    u = u[keep] if keep.any() else u[:1]
    layers = zip(
        (w["query"], u, u), w["attn.in_proj_weight"].chunk(3), w["attn.in_proj_bias"].chunk(3), strict=True
    )
    q, k, v = (F.linear(*layer).view(-1, 8, 64) for layer in layers)
    weights = (torch.einsum("thd,nhd->htn", q, k) / 8).softmax(-1)
    a = w["query"] + _linear(w, "attn.out_proj", torch.einsum("htn,nhd->thd", weights, v).flatten(1))
    g = _project(w, "fuse", torch.cat([a, m.expand_as(a), (a - m).abs(), a * m], 1))
    return (w["weight"] * g).sum(1) + w["bias"]


def centres_of(family, settings, pixels, present):
    """The centre slice of every image that the encoder is given."""
    depth, slots = settings.slot_sizes[0], range(len(present))
    if family.model.feed == "token":
        return [index for index in range(len(pixels)) if present[index // depth]]
    if family.model.feed == "bag" and settings.recipe != "slots":
        return stack_windows(pixels, family.windows)
    if family.model.feed == "bag":
        slots = [slot for slot in slots if present[slot]] or slots
    return [centre for slot in slots for centre in slot_windows(depth, slot, family.windows)]


def pass_logits(family, w, x, present):
    """[passes, findings]"""
    if family.model.head == "token_attention":
        return token_logits(w, x, present)[None]
    if family.model.head == "slot_attention":
        return torch.stack(
            [slot_logits(w, window, present) for window in x.view(len(present), family.windows, -1).unbind(1)]
        )
    return window_logits(w, x, gated=family.model.head == "gated_attention")[None]


def pooled(family, passes):
    rules = {"mean": np.mean, "max": np.max, "top2": lambda column: np.sort(column)[-2:].mean()}
    pooling = family.pooling or ["mean"] * passes.shape[1]
    return np.array([rules[rule](column) for rule, column in zip(pooling, passes.T, strict=True)])


class PlainFamily:
    """A family's members on one device. They share their images, and their encoder if it is frozen."""

    def __init__(self, family, settings, paths, findings, device="cpu"):
        """`paths` maps each `Part` to its file."""
        self.family, self.settings, self.device = family, settings, torch.device(device)
        self.members = {}
        frozen = family.encoder_weights and self._encoder(self._read(family.encoder_weights, paths)[0])
        for member in family.members:
            weights, lab = self._read(member.checkpoint, paths)
            head = {
                key.removeprefix("head."): value.float().to(device)
                for key, value in weights.items()
                if not key.startswith("backbone.")
            }
            order = [lab.index(name) for name in findings] if lab else slice(None)
            self.members[member.name] = frozen or self._encoder(weights), head, order

    def _read(self, part, paths):
        weights, lab = read_weights(paths[part], part.key)
        return {self._renamed(key): value for key, value in weights.items()}, lab

    def _renamed(self, key):
        for old, new in sorted(self.family.rename, reverse=True):  # a prefix sorts before its extensions
            if key.startswith(old):
                return new + key[len(old) :]
        return key

    def _encoder(self, weights):
        own = {k.removeprefix("backbone."): v for k, v in weights.items() if k.startswith("backbone.")}
        return build_encoder(self.family.model.encoder, self.family.resolution, own).to(self.device)

    def _features(self, encoder, batches):
        model = self.family.model
        with torch.autocast(self.device.type, torch.float16, enabled=self.device.type == "cuda"):
            parts = [
                slot_features(encoder, x, model.features) if model.feed == "slot" else encoder(x)
                for x in batches
            ]
        return torch.cat(parts).float() if parts else None

    @torch.inference_mode()
    def predict(self, pixels, present):
        """Each member's probabilities for one uint8 volume."""
        family, settings = self.family, self.settings
        centres = centres_of(family, settings, pixels, present)
        batches = images(family, settings, pixels, centres, self.device).split(BATCH) if centres else []
        features, results = {}, {}
        for name, (encoder, head, order) in self.members.items():
            if encoder not in features:
                features[encoder] = self._features(encoder, batches)
            logits = pass_logits(family, head, features[encoder], present)
            results[name] = pooled(family, logits.sigmoid().cpu().numpy()[:, order])
        return results
