// Words that say nothing of a subject: greetings, courtesies and the commonest function words. One list serves all
// languages, so it leaves out those that mean something in another, such as "die", "war", "son" and "os".
import { foldText } from '../wording.ts';

const BY_LANGUAGE = {
  english: `a about after again all also am an and any anything are aren as at be because been before being both but by can
    cannot could couldn d did didn do does doesn doing don each else for from get going had has have having he her here him
    his how i if in into is isn it its just know let like ll m may me might mine more most much must my need no nor not
    now of off on once only or other our out over re really s shall she should so some something such t than that the their
    them then there these they this those to too up us ve very want was wasn we well were what when where which while
    who whom why will with won would you your yours
    afternoon ahead alright bye cheers continue cool day evening everyone fine good goodbye great greetings hello hey heya
    hi hiya howdy morning nice night nope ok okay please pls sorry sup sure thank thanks thx today yeah yep yes yo`,
  german: `aber auch auf aus bei bitte danke das dass dem den der des dir du ein eine einen es für geht gut gute guten hallo
    ich ihnen ist ja mein meine mir moin morgen abend nein nicht oder servus sie sind tschüss und von wie wir zu`,
  french: `au aux avec bonjour bonsoir ça ce cette comment coucou dans de du elle en est et il j je l la le les merci mon ne
    non nous oui pas plaît pour qu que qui salut sur tu un une va vous`,
  spanish: `adiós al buenas buenos cómo con del días el estás esta favor gracias hola las lo los mi noches para pero por se
    sí su tal tardes una y`,
  portuguese: `bem boa bom da dia e em não noite o obrigada obrigado oi olá tarde tudo um uma você`,
  italian: `buongiorno buonasera che ciao di grazie per sono stai`,
  russian: `а в вечер вы да дела день для добрый доброе здравствуй здравствуйте и из к как мне мы на не нет но о он она по
    пожалуйста пока привет с спасибо ты у утро что это я`,
  chinese: `了 也 什么 什麼 他 你 你们 你好 再见 吗 嗎 吧 呢 和 哈喽 啊 嗨 在 好 好的 她 它 您 您好 我 我们 我的 你的 怎么 怎么样 如何
    是 有 的 请 請 请问 谢谢 謝謝 这 这个 那 那个 都 就 早上 早上好 早安 晚上 晚上好 晚安 下午 大家 一下 一个 不 要 把`,
  japanese: `ありがとう おはよう ください こんにちは こんばんは ござい さようなら すみません よろしく お願い 私 何 元気`,
  korean: `감사합니다 고마워 고마워요 네 안녕 안녕하세요 안녕하십니까 주세요`,
  thai: `การ ขอบคุณ ของ ครับ ค่ะ คะ ที่ และ สวัสดี เป็น ใน ไม่ ได้ มี`,
  others: `مرحبا شكرا السلام عليكم في من على नमस्ते धन्यवाद है का की के में और שלום תודה merhaba hej hoi cześć`,
};

export const STOP_WORDS: ReadonlySet<string> = new Set(foldText(Object.values(BY_LANGUAGE).join(' ')).split(/\s+/));
