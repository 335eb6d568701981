"""Static word vectors that a pretrained sentence encoder teaches."""
