"""Small models with random weights, saved in the sentence-transformers format."""

from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
lazy import torch
lazy import transformers
lazy from sentence_transformers import MultiVectorEncoder, SentenceTransformer
lazy from sentence_transformers.base.modules import Router, Transformer
lazy from sentence_transformers.sentence_transformer.modules import Pooling

from ticketsearch.encoders.openvino.sample_texts import CALIBRATION_TEXTS

SPECIAL_TOKENS = {"pad_token": "[PAD]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
VOCABULARY_SIZE, HIDDEN_SIZE = 600, 64


def train_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE,
        special_tokens=list(SPECIAL_TOKENS.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(CALIBRATION_TEXTS, trainer)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return tokenizer


def save_backbone(directory, architecture, head="AutoModel", seed=0, **options):
    """Save a Hugging Face model whose weights are large enough to give each text a distinct vector."""
    torch.manual_seed(seed)
    defaults = {
        "vocab_size": VOCABULARY_SIZE,
        "hidden_size": HIDDEN_SIZE,
        "intermediate_size": 2 * HIDDEN_SIZE,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "pad_token_id": 0,
        "initializer_range": 0.1,
    }
    config = transformers.AutoConfig.for_model(architecture, **defaults | options)
    getattr(transformers, head).from_config(config).save_pretrained(directory)
    inputs = ["input_ids", "attention_mask", *(["token_type_ids"] if architecture == "bert" else [])]
    wrapped = transformers.PreTrainedTokenizerFast(
        tokenizer_object=train_tokenizer(), model_input_names=inputs, **SPECIAL_TOKENS
    )
    wrapped.save_pretrained(directory)
    return str(directory)


def build_modules(directory, architecture, pooling, include_prompt=True, **options):
    transformer = Transformer(save_backbone(directory, architecture, **options))
    return [transformer, Pooling(HIDDEN_SIZE, pooling, include_prompt=include_prompt)]


def save_encoder(directory, architecture="bert", pooling="mean", prompts=None, **options):
    modules = build_modules(
        directory.with_name(f"{directory.name}-backbone"), architecture, pooling, **options
    )
    return save_modules(directory, modules, prompts)


def save_dual_encoder(directory):
    towers = [
        build_modules(directory.with_name(f"tower-{seed}"), "bert", "cls", seed=seed) for seed in (1, 2)
    ]
    return save_modules(directory, [Router.for_query_document(*towers)])


def save_reranker(directory):
    return save_backbone(directory, "bert", "AutoModelForSequenceClassification", num_labels=1)


def save_late_interaction_model(directory):
    backbone = save_backbone(directory.with_name("late-interaction-backbone"), "bert")
    MultiVectorEncoder(backbone, device="cpu").save(str(directory), create_model_card=False)
    return str(directory)


def save_modules(directory, modules, prompts=None):
    SentenceTransformer(modules=modules, prompts=prompts, device="cpu").save(
        str(directory), create_model_card=False
    )
    return str(directory)
