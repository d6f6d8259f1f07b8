"""`loop demo`: the real loop on a copy of the example shop. Each demo is a function in `scenes` that takes a Stage."""
