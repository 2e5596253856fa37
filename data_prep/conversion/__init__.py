"""From coreference corpora to QA data. Each way of asking turns pairs into questions, or reasons to skip them."""
