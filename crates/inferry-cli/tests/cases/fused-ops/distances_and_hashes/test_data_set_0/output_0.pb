By0J0Œ%ÍA£÷®AävrA€h£AX¯¿A’wAþ
Aÿ‘þAø{AcÚ(A´ÀAZ˜B