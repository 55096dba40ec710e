"""What a method heard: the measures and single words by class, and which measures each method's score follows."""
