"""The sizes of a model of each hybrid family, and what a request takes in 16 bits on one GPU."""

from dflash_operator.models.limits import KIB


def body(model_type, layers, heads, kv_heads, hidden_size, **more):
    sizes = {"num_hidden_layers": layers, "num_attention_heads": heads, "num_key_value_heads": kv_heads}
    return {"model_type": model_type, "hidden_size": hidden_size} | sizes | more


NEMOTRON = {"head_dim": 128, "mamba_num_heads": 128, "mamba_head_dim": 64, "ssm_state_size": 128, "n_groups": 8}
NEMOTRON |= {"conv_kernel": 4, "expand": 3}
NEMOTRON_STATE = 128 * 64 * 128 * 4 + (8192 + 2048) * 3 * 2
MAMBA = {"mamba_expand": 2, "mamba_d_conv": 4, "mamba_d_state": 16}
MAMBA2 = MAMBA | {"mamba_n_groups": 1, "mamba_n_heads": 32, "mamba_d_head": 64}
MAMBA2_STATE = (2048 * 16 + (2048 + 32) * 3) * 2
MLA = {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "v_head_dim": 128}
KDA = {"num_heads": 32, "head_dim": 128, "short_conv_kernel_size": 4}
KDA_STATE = 32 * 128 * 128 * 4 + 3 * 4096 * 3 * 2
DELTA_NET = {"linear_num_key_heads": 16, "linear_num_value_heads": 32, "linear_conv_kernel_dim": 4}
DELTA_NET |= {"linear_key_head_dim": 128, "linear_value_head_dim": 128}
GEMMA = {"head_dim": 256, "sliding_window": 1024, "layer_types": (["sliding_attention"] * 5 + ["full_attention"]) * 2}
GLOBAL = {"global_head_dim": 512, "num_global_key_value_heads": 4}
BLOCKS = [{"attention": {"no_op": group is None, "n_heads_in_group": group}} for group in (8, None, 16, None)]

# name: config, KV cache of a token, recurrent state of a request, and full windows of a request
FAMILIES = {
    "dense": (body("llama", 4, 32, 8, 4096), 4 * 4 * KIB, 0, 0),
    "a window that is not used": (
        body("qwen2", 4, 32, 8, 4096, sliding_window=64, use_sliding_window=False),
        16 * KIB,
        0,
        0,
    ),
    "Mistral": (body("mistral", 4, 32, 8, 4096, sliding_window=64), 0, 0, 64 * 16 * KIB),
    "Nemotron-H": (
        body("nemotron_h", 6, 32, 2, 4096, hybrid_override_pattern="ME*M-E", **NEMOTRON),
        KIB,
        2 * NEMOTRON_STATE,
        0,
    ),
    "Nemotron-H, listed": (
        body("nemotron_h", None, 32, 2, 4096, layers_block_type=["mamba", "moe", "attention"], **NEMOTRON),
        KIB,
        NEMOTRON_STATE,
        0,
    ),
    "Granite 4": (
        body("granitemoehybrid", 3, 8, 4, 1024, layer_types=["mamba", "attention", "mamba"], **MAMBA2),
        2 * KIB,
        2 * MAMBA2_STATE,
        0,
    ),
    "Bamba": (body("bamba", 8, 8, 4, 1024, attn_layer_indices=[3], **MAMBA2), 2 * KIB, 7 * MAMBA2_STATE, 0),
    "Falcon-H1": (
        body("falcon_h1", 3, 8, 4, 512, head_dim=128, mamba_d_ssm=2048, **MAMBA2),
        6 * KIB,
        3 * MAMBA2_STATE,
        0,
    ),
    "Zamba2": (
        body(
            "zamba2",
            2,
            8,
            8,
            1024,
            layers_block_type=["mamba", "hybrid"],
            attention_head_dim=256,
            mamba_ngroups=1,
            n_mamba_heads=32,
            mamba_headdim=64,
            **MAMBA,
        ),
        8 * KIB,
        2 * MAMBA2_STATE,
        0,
    ),
    "Jamba": (
        body("jamba", 13, 8, 4, 1024, attn_layer_period=8, attn_layer_offset=4, **MAMBA),
        4 * KIB,
        11 * 2048 * 19 * 2,
        0,
    ),
    "Mamba": (body("mamba", 2, None, None, 1024, state_size=16, expand=2, conv_kernel=4), 0, 2 * 2048 * 19 * 2, 0),
    "LFM2": (
        body("lfm2", 3, 8, 4, 1024, layer_types=["conv", "full_attention", "conv"], conv_L_cache=3, conv_dim=1024),
        2 * KIB,
        8 * KIB,
        0,
    ),
    "LFM2, by index": (
        body("lfm2", 3, 8, 4, 1024, full_attn_idxs=[1], conv_L_cache=3, conv_dim=1024),
        2 * KIB,
        8 * KIB,
        0,
    ),
    "MiniMax": (body("minimax_m1", 4, 8, 4, 1024, attn_type_list=[0, 0, 0, 1]), 2 * KIB, 3 * 8 * 128 * 128 * 2, 0),
    "Qwen3-Next": (
        body("qwen3_next", 8, 16, 2, 2048, head_dim=256, **DELTA_NET),
        4 * KIB,
        6 * (4096 * 128 + 8192 * 3) * 2,
        0,
    ),
    "Kimi Linear": (
        body("kimi_linear", 4, 32, 32, 2304, linear_attn_config=KDA | {"kda_layers": [1, 2, 3]}, **MLA),
        1152,
        3 * KDA_STATE,
        0,
    ),
    "Ling 2.5": (
        body("bailing_hybrid", 8, 8, 8, 1024, layer_group_size=4, head_dim=128, **MLA),
        2304,
        6 * 8 * 128 * 128 * 2,
        0,
    ),
    "Ling 3": (
        body("bailing_hybrid", 4, 32, 32, 1024, layer_group_size=4, head_dim=128, short_conv_kernel_size=4, **MLA),
        1152,
        3 * KDA_STATE,
        0,
    ),
    "DeciLM": (body("nemotron-nas", 4, 64, None, 8192, block_configs=BLOCKS), (8 + 4) * 512, 0, 0),
    "DeepSeek V3": (body("deepseek_v3", 61, 128, 128, 7168, **MLA), 61 * 1152, 0, 0),
    "DeepSeek V4": (
        body("deepseek_v4", 3, 64, 1, 4096, head_dim=512, sliding_window=128, compress_ratios=[0, 4, 128, 0]),
        256 + 8,
        0,
        3 * 128 * KIB,
    ),
    "Llama 4": (body("llama4_text", 8, 32, 8, 4096, attention_chunk_size=8192), 8 * KIB, 0, 6 * 8192 * 4 * KIB),
    "Gemma 3": (body("gemma3_text", 12, 32, 8, 4096, sliding_window=1024), 8 * KIB, 0, 10 * 1024 * 4 * KIB),
    "EXAONE 4": (
        body("exaone4", 8, 32, 8, 4096, sliding_window=64, sliding_window_pattern="LLLG"),
        8 * KIB,
        0,
        6 * 64 * 4 * KIB,
    ),
    "Gemma 4": (
        body("gemma4_text", 12, 32, 16, 5376, attention_k_eq_v=True, **GEMMA, **GLOBAL),
        16 * KIB,
        0,
        10 * 1024 * 16 * KIB,
    ),
    "Gemma 4, saved by layer": (
        body(
            "gemma4_text",
            12,
            32,
            16,
            5376,
            **GEMMA,
            per_layer_config={key: {"head_dim": 512, "num_key_value_heads": 4} for key in ("05", "11")},
        ),
        16 * KIB,
        0,
        10 * 1024 * 16 * KIB,
    ),
    "Gemma 4, shared": (
        body("gemma4_text", 12, 8, 2, 2560, attention_k_eq_v=False, num_kv_shared_layers=6, **GEMMA, **GLOBAL),
        4 * KIB,
        0,
        5 * 1024 * 2 * KIB,
    ),
    "MiMo": (
        body(
            "mimo_v2_flash",
            3,
            64,
            4,
            4096,
            head_dim=192,
            v_head_dim=128,
            hybrid_layer_pattern=[0, 1, 1],
            sliding_window=128,
            swa_num_key_value_heads=8,
        ),
        4 * 320 * 2,
        0,
        2 * 128 * 8 * 320 * 2,
    ),
}
