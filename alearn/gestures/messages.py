"""What alearn tells annotators, in English, Spanish and Portuguese."""

import re
from enum import Enum

LANGUAGES = ("en", "es", "pt")


class _Message(Enum):
    def __call__(self, *values: object, language: str = "en") -> str:
        """Return the message with `values` in place of its braces."""
        template: str = self.value[LANGUAGES.index(language)]
        return template.format(*values)


class Notice(_Message):
    """A notice is shown in Label Studio, on a task or on a page of the workspace's own server."""

    SENT_BACK = "Sent back: {}.", "Devuelta: {}.", "Devolvida: {}."
    HELD_OUT = (
        "This picture tests the model, so clicks get no proposals. Draw by hand.",
        "Esta imagen evalúa el modelo, así que los clics no reciben propuestas. Dibuje a mano.",
        "Esta imagem avalia o modelo, por isso os cliques não recebem propostas. Desenhe à mão.",
    )
    NOT_SAVING = (
        "Label Studio is not answering, so nothing is being saved. Keep this tab open and tell "
        "your lead. Your work is saved as soon as it is back.",
        "Label Studio no responde, así que no se está guardando nada. Deje esta pestaña abierta y "
        "avise a su responsable. Su trabajo se guardará en cuanto vuelva.",
        "O Label Studio não responde, por isso nada está sendo salvo. Deixe esta aba aberta e "
        "avise seu responsável. Seu trabalho será salvo assim que ele voltar.",
    )
    WRONG_INVITATION = (
        "This invitation is wrong, cut short or out of date. Ask your lead for the whole link.",
        "Esta invitación es incorrecta, está incompleta o caducó. Pida el enlace completo.",
        "Este convite está errado, incompleto ou vencido. Peça o link completo.",
    )


class Reason(_Message):
    """A reason to check a label. It is stored in English, and translated when it is sent back."""

    SKIPPED = "it was skipped", "se omitió", "foi pulada"
    HASTY = (
        "accepted unchanged in {} s",
        "se aceptó sin cambios en {} s",
        "foi aceita sem mudanças em {} s",
    )
    EMPTY = 'empty without "no fields"', 'está vacía sin "no_fields"', 'está vazia sem "no_fields"'
    EMPTY_FARMLAND = (
        'empty without "no fields" on farmland',
        'está vacía sin "no_fields", en tierra de cultivo',
        'está vazia sem "no_fields", em área agrícola',
    )
    POLYGONS_LEFT = (
        'marked "no fields" with polygons left',
        'está marcada "no_fields", pero quedan polígonos',
        'está marcada como "no_fields", mas restam polígonos',
    )
    FIELDS_ON_UNUSABLE = (
        'marked "unusable", so the fields drawn on it are not used',
        'está marcada "unusable", así que las parcelas dibujadas no se usan',
        'está marcada como "unusable", por isso os talhões desenhados não são usados',
    )
    TANGLED = (
        "an outline crosses itself hundreds of times, so all that it encloses is used",
        "un contorno se cruza cientos de veces, así que se usa todo lo que encierra",
        "um contorno se cruza centenas de vezes, por isso tudo o que ele cerca é usado",
    )
    REMNANT = (
        "a field drawn over an outline leaves an L-shaped part of it as a field",
        "una parcela dibujada sobre un contorno deja una parte en forma de L como parcela",
        "um talhão desenhado sobre um contorno deixa uma parte em forma de L como talhão",
    )
    FAILED_CUT = (
        "a cut divides nothing, since it crosses no field from side to side",
        "un corte no divide nada, porque no cruza ninguna parcela de lado a lado",
        "um corte não divide nada, pois não cruza nenhum talhão de um lado a outro",
    )
    RELABELLED = (
        "an offered field was relabelled {}, perhaps by a stray key",
        "una parcela propuesta pasó a ser {}, quizá por una tecla pulsada sin querer",
        "um talhão proposto virou {}, talvez por uma tecla apertada sem querer",
    )
    IGNORED = (
        "a region is left out, because its tool or its label cannot be used: {}",
        "se omite una región, porque su herramienta o su etiqueta no se puede usar: {}",
        "uma região ficou de fora, pois sua ferramenta ou seu rótulo não pode ser usado: {}",
    )
    UNANSWERED_PROPOSAL = (
        "a proposed outline was neither accepted nor refused, and is not saved",
        "un contorno propuesto no se aceptó ni se rechazó, y no se guarda",
        "um contorno proposto não foi aceito nem recusado, e não é salvo",
    )
    OBJECTION = (
        "someone calls it unusable, but someone else's outlines are used",
        "alguien la considera inservible, pero se usan los contornos de otra persona",
        "alguém a considera inutilizável, mas são usados os contornos de outra pessoa",
    )
    DISAGREEMENT = (
        "two annotators disagree (pixel IoU {}, object F1 {})",
        "dos personas no coinciden (IoU de píxeles {}, F1 de objetos {})",
        "duas pessoas discordam (IoU de pixels {}, F1 de objetos {})",
    )
    MODEL_DISAGREES = (
        "a model that has not seen it agrees with only {} of it",
        "un modelo que no la ha visto coincide solo en un {}",
        "um modelo que não a viu concorda com apenas {} dela",
    )
    REPLACES_CORRECTION = (
        "the review replaces a correction made after the chip was sent for review",
        "la revisión sustituye una corrección hecha después de enviarla a revisión",
        "a revisão substitui uma correção feita depois do envio para revisão",
    )
    UNREADABLE = (
        "an annotation is left out: {}",
        "se omite una anotación: {}",
        "uma anotação ficou de fora: {}",
    )
    MALFORMED = (
        "it has a coordinate that is not a number, or a region of an unknown form",
        "tiene una coordenada que no es un número, o una región de forma desconocida",
        "tem uma coordenada que não é um número, ou uma região de forma desconhecida",
    )
    FAR_OUTSIDE = (
        "it has a coordinate that is not a number, or is far outside the chip",
        "tiene una coordenada que no es un número, o que cae muy lejos de la imagen",
        "tem uma coordenada que não é um número, ou que fica muito longe da imagem",
    )
    TOO_MANY_VERTICES = (
        "it has {} vertices, and the limit is {}",
        "tiene {} vértices, y el límite es {}",
        "tem {} vértices, e o limite é {}",
    )
    TOO_TANGLED = (
        "its outlines are too tangled to be made into fields",
        "sus contornos están demasiado enredados para formar parcelas",
        "seus contornos estão emaranhados demais para formar talhões",
    )


def translated(reasons: str, language: str) -> str:
    """Translate stored reasons, which semicolons separate. Other text is left as it is."""

    def translate(text: str) -> str:
        for reason in Reason:
            pattern = re.escape(reason.value[0]).replace(r"\{\}", "(.*)")
            if match := re.fullmatch(pattern, text):
                return reason(*map(translate, match.groups()), language=language)
        return text

    return "; ".join(map(translate, reasons.split("; ")))
