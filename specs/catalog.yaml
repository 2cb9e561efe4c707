# The families that the example specs choose from. docs/models.md says which are kneec's own definition.
inputs:
  stack44: {recipe: stack, slices: [12, 10, 8, 6, 8], span: [0.06, 0.94], crop_mm: 140, size: 384}
  stack64: {recipe: stack, slices: [18, 14, 12, 8, 12], span: [0.02, 0.98], crop_mm: 140, size: 336}
  stack64_384: {recipe: stack, slices: [18, 14, 12, 8, 12], span: [0.02, 0.98], crop_mm: 140, size: 384}
  stack80: {recipe: stack, slices: [22, 18, 15, 10, 15], span: [0.02, 0.98], crop_mm: 140, size: 336}
  slots12: {recipe: slots, slices: 12, span: [0.2, 0.8], crop_mm: 130, size: 336}
  slots30: {recipe: slots, slices: 30, span: [0.05, 0.95], crop_mm: 140, size: 336}
  bag8: {recipe: slots, slices: 8, span: [0.15, 0.85], crop_mm: 150, size: 224}
  rad8: &rad8
    recipe: slots
    slices: 8
    span: [0.12, 0.88]
    crop_mm: null
    size: 224
    slots:
      - {plane: sagittal, fat_suppressed: true}
      - {plane: coronal, fat_suppressed: true}
      - {plane: axial, fat_suppressed: true}
  rad8_older: {<<: *rad8, older_rules: [order, side, fallback, undecodable]}
  demo: {recipe: stack, slices: [6, 4, 4, 2, 4], span: [0.1, 0.9], crop_mm: 140, size: 96}

sources:
  mine: {local: ../weights}
  raptor_maxspan: {dataset: dreaddevelopment/raptor-knee-maxspan}
  raptor_dense: {dataset: dreaddevelopment/raptor-knee-native384dense}
  raptor_native: {dataset: dreaddevelopment/raptor-knee-native384}
  raptor_fine: {dataset: dreaddevelopment/raptor-knee-finespacing}
  dino_public: {dataset: pilkwang/rsna-knee-weights}
  radimagenet: {dataset: marwanmath/resnet-50-radimagenet-marwan} # CC BY-NC-SA 4.0
  rad_heads: {dataset: mattiaangeli/rsna-knee-radimagenet-foldsv1-heads}
  rad_heads_older: {dataset: antoinegg1/rsna-knee-e9-radimagenet-heads-v15}

families:
  # For weights that you train yourself.
  coupled64:
    input: stack64
    encoder: coatnet_rmlp_2_rw_384
    resolution: 384
    head: window_attention
    windows: 62
    source: mine
    checkpoints: coupled64_f{fold}.pt
    folds: 5
  gated80:
    like: coupled64
    input: stack80
    head: gated_attention
    windows: 78
    checkpoints: gated80_f{fold}.pt
  dino_base:
    input: slots12
    encoder: vit_small_patch14_dinov2
    head: slot_attention
    source: mine
    checkpoints: dino_base_f{fold}.pt
    folds: 5
  dino_deep: {like: dino_base, checkpoints: "dino_deep_f{fold}.pt"}
  dino_hybrid: {like: dino_base, checkpoints: "dino_hybrid_f{fold}.pt"}
  convnext_large: {like: dino_base, encoder: convnext_large, checkpoints: "convnext_large_f{fold}.pt"}
  dense30: {like: dino_base, input: slots30, checkpoints: "dense30_f{fold}.pt"}
  window_bag:
    like: dino_base
    input: bag8
    encoder: convnext_tiny
    head: window_attention
    checkpoints: window_bag_f{fold}.pt

  # Public weights.
  raptor_v5:
    input: stack64
    encoder: coatnet_rmlp_2_rw_384
    resolution: 384
    head: window_attention
    source: raptor_maxspan
    checkpoints: raptor_ft_coatnet_v5_full_swa.pt
  raptor_v5_reversed: {like: raptor_v5, view: reversed}
  raptor_v8: {like: raptor_v5, input: stack44, source: raptor_native, checkpoints: raptor_ft_coatnet_v8_full_swa.pt}
  raptor_v9: {like: raptor_v5, input: stack80, source: raptor_fine, checkpoints: raptor_ft_coatnet_v9_full.pt}
  raptor_v10: {like: raptor_v5, input: stack64_384, source: raptor_dense, checkpoints: raptor_ft_coatnet_v10_full.pt}
  dino_public:
    input: slots12
    encoder: vit_small_patch14_dinov2
    head: slot_attention
    source: dino_public
    checkpoints: {manifest: manifest.json, count: 20}
  radimagenet:
    input: rad8
    encoder: resnet50
    encoder_weights: {source: radimagenet, file: ResNet50.pt}
    head: token_attention
    source: rad_heads
    checkpoints: [{file: "rad_head_f{fold}.pt", key: state_dict}]
    folds: 5
  radimagenet_older:
    like: radimagenet
    input: rad8_older
    source: rad_heads_older
    checkpoints: [{file: v52_radimagenet_heads.pt, key: "folds.{fold}.state_dict"}]

  # Small enough to run on a laptop in seconds.
  demo_plain:
    input: demo
    encoder: resnet10t
    head: window_attention
    windows: 8
    source: mine
    checkpoints: demo_plain_f{fold}.pt
    folds: 2
  demo_gated: {like: demo_plain, head: gated_attention, checkpoints: "demo_gated_f{fold}.pt"}
