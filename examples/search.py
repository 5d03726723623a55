"""Search sentences by their meaning, with MiniLM loaded from an ONNX file.

    make search                         # or: pip install ".[examples]"
    make search ARGS='"Who won the game?"'

The model (90 MB, from the Sentence Transformers project, Apache 2.0) comes from the Hugging Face
Hub.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import CompiledTokenizer, Padding, Tokenizer

import lanewise as lw

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The kitten slept all afternoon in a patch of sunlight.",
    "Simmer the tomatoes with garlic and basil, then toss in the spaghetti.",
    "The central bank raised interest rates by half a point.",
    "A late header decided the cup final.",
    "Heavy rain and gales are expected along the coast tomorrow.",
    "The compiler keeps the loop's sums in vector registers.",
    "The night train to Vienna leaves from platform nine.",
    "Jupiter's largest moon is bigger than Mercury.",
]
QUERIES = ["What shall I cook for dinner?", "Will I need an umbrella?", "a sleepy cat"]


def embed(model: lw.Model, tokenizer: CompiledTokenizer, texts: list[str]) -> np.ndarray:
    """A unit vector for each text: the mean of its tokens' vectors, padding left out."""
    tokens = tokenizer.encode_batch(texts)
    ids = np.int64([each.ids for each in tokens])
    mask = np.int64([each.attention_mask for each in tokens])
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    vectors = model.run(inputs)["last_hidden_state"]
    # The sum has the mean's direction, which is all that normalising keeps.
    return lw.l2_normalize(lw.reduce(lw.multiply(vectors, mask[..., None]), "sum", axis=1))


def main() -> None:
    queries = sys.argv[1:] or QUERIES
    model = lw.load(hf_hub_download(MODEL, "onnx/model.onnx"))
    settings = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    settings.padding = Padding()  # to the longest text: the model takes any length up to 512
    tokenizer = settings.compile()

    cosines = lw.matmul(embed(model, tokenizer, queries), embed(model, tokenizer, SENTENCES).T)

    for query, scores in zip(queries, cosines, strict=True):
        print(query)
        for index in np.argsort(-scores)[:2]:
            print(f"  {scores[index]:5.2f}  {SENTENCES[index]}")


if __name__ == "__main__":
    main()
